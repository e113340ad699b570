"""A volume, from the views of a frame and the light-field PSF of each depth."""
