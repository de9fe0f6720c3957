"""The robots in MuJoCo: the model of one on its ground, the batch of them, and a camera."""
