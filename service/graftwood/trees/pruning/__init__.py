"""The pruners, one module each. `outcome` says what they take and give."""
