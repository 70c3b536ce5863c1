"""The beginning of a log, in a folder of files that never change. Every call here blocks."""
