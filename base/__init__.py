"""The little that every folder shares: errors, checked settings and quiet start-up."""
