workspace(name = "antics")
