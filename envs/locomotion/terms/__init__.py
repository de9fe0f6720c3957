"""The terms that the task is made of. A user's own are entries like the stock ones."""
