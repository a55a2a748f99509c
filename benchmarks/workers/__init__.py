"""The programs that run as workers. They import little, since their memory is measured."""
