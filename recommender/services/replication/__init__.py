"""Each process's replica of the published index, and its synchronization."""
