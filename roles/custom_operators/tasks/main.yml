---
# The dependency kernel_env has done the work, since the operators are built with what it finds.
[]
