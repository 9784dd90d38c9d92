"""The commands, in groups. `COMMANDS` in each module lists what it adds to `graftwood`."""
