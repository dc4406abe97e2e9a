---
ascend_log_lines: 20
ascend_follow: false
ascend_run:
