---
ascend_root: /
ascend_host_ip:
ascend_tool_timeout: 30
ascend_fact_subsets: [all]
