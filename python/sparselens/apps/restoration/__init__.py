"""Jobs that undo a known operator, with a prior: denoise, inpaint, deblur, demosaic, restore."""
