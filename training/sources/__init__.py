"""Where the experience for an update comes from."""
