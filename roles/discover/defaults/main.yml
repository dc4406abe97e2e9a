---
ascend_fact_subsets: [all]
