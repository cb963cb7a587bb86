"""Training samples from LeRobot datasets, and the video coding of new ones."""
