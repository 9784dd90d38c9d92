"""The message queue that wakes workers."""
