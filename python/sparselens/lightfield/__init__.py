"""The main job: from the frames of a lenslet camera to a picture, a volume or a cube."""
