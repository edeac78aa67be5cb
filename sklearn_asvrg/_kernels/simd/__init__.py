"""Vector instructions, and what threads need of the machine."""

from ctypes import c_void_p

# Where every kernel finds the function that sizes its teams. See prelude.h.
team_rule = c_void_p()
