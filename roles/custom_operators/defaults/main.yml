---
ascend_operators: {}
ascend_operator_dir: /usr/local/npuops/operators
ascend_operator_prune: false
ascend_operator_timeout: 7200
