"""The commands' flags and help. They import their work late, so that --help is quick."""
