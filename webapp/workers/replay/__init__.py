"""The work of an eval's threads: finding cases, and running and scoring a model on one."""
