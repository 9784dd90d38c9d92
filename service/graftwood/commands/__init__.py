"""What each command does. `cli` imports these late, so that --help is quick."""
