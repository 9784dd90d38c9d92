"""Who may call: keys, sign-ins to the dashboard, and the models that a key can reach."""
