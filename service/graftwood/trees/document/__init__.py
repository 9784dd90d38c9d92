"""The tree document: the JSON form in which trees are stored, shown and exchanged."""
