evaluate=load_policy=train=None
