# An example for Prometheus's rule_files. docs/reports.md explains the metrics.
groups:
  - name: vpmu
    rules:
      - record: vm:vpmu_evicted_bytes:rate2m
        expr: sum by (instance, vm) (rate(vpmu_evicted_bytes_total{vm!="host"}[2m]))
      - record: vm:vpmu_miss_bytes:rate2m
        expr: 64 * sum by (instance, vm) (rate(vpmu_llc_misses_total[2m]))

      # One guest causes most of a host's misses, and the other guests lose ten cachefuls a second.
      - alert: NoisyNeighbour
        expr: |
          vm:vpmu_miss_bytes:rate2m{vm!="host"}
            / on (instance) group_left () sum by (instance) (vm:vpmu_miss_bytes:rate2m) > 0.6
          and on (instance, vm)
          (sum by (instance) (vm:vpmu_evicted_bytes:rate2m)
            - on (instance) group_right () vm:vpmu_evicted_bytes:rate2m)
            / on (instance) group_left () max by (instance) (vpmu_cache_size_bytes) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.vm }} causes {{ $value | humanizePercentage }} of the cache misses on
            {{ $labels.instance }}, and is evicting its neighbours.
