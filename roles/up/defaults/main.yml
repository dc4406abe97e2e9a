---
ascend_args:
