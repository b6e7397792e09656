"""One function for each command. They do the work and return a value; `cli/` only prints."""
