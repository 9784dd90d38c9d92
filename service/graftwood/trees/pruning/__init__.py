"""The pruners, one module each. `methods` says what they take, and `outcome` what they give."""
