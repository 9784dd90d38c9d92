"""What long work may use of the machine: time that can be cut short, threads and memory."""
