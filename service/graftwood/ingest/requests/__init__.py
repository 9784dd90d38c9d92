"""Converting rows to predict, in any form, to the float cells that a tree's features expect."""
