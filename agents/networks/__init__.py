"""The path of a policy: inputs, a body, a head, and actions."""
