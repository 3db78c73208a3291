"""Who moves shared memory, and when. One module for each kind of migration."""
