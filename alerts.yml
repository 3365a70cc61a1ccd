# Alert rules for Prometheus. Scrape all the processes of one inbox as one job. See docs/operations.md.
groups:
  - name: a2a-inbox
    rules:
      - alert: A2AInboxAbsent
        expr: absent(a2a_inbox_redis_up)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'No process of the inbox is being scraped. Check that it runs, and INBOX_METRICS_TOKEN.'

      - alert: A2AInboxRedisDown
        expr: a2a_inbox_redis_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot reach Redis. Its log has the cause.'

      - alert: A2AInboxRedisNearlyFull
        expr: max by (job) (a2a_inbox_redis_memory_ratio) > 0.8
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'Redis will soon refuse pushes. Raise maxmemory.'

      - alert: A2AInboxWorkersBehind
        expr: max by (job) (a2a_inbox_oldest_waiting_job_age_seconds) > 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'Pushes wait to be applied. Workers are down or too few.'

      - alert: A2AInboxRedisFilling
        expr: max by (job) (a2a_inbox_redis_memory_ratio) > 0.6
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Redis uses {{ $value | humanizePercentage }} of maxmemory. Raise it, add an archive or shorten retention.'

      - alert: A2AInboxReplicaMissing
        expr: max by (job) (a2a_inbox_redis_replicas{state="missing"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Writes no longer wait for a replica, so a failover to it would lose some.'

      - alert: A2AInboxLoopFailing
        expr: max by (job, loop) (a2a_inbox_loop_failing) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The loop {{ $labels.loop }} keeps failing. GET /v1/overview has its error.'

      - alert: A2AInboxArchiveFailing
        expr: max by (job) (a2a_inbox_archive_failing) > 0 or max by (job) (a2a_inbox_parked_tasks) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Tasks wait for the archive, or for room in Redis. GET /v1/overview says why.'

      - alert: A2AInboxSubscriberUnhealthy
        expr: >-
          max by (job, subscriber) (a2a_inbox_subscriber_health{health!="ok"}) > 0
          and max by (job, subscriber) (a2a_inbox_backlog) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Events wait for {{ $labels.subscriber }}, which is failing or absent. Run: a2a-inbox subscribers get {{ $labels.subscriber }}'

      - alert: A2AInboxBacklogGrowing
        expr: >-
          max by (job, subscriber) (deriv(a2a_inbox_backlog[15m])) > 0
          and max by (job, subscriber) (a2a_inbox_backlog) > 1000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.subscriber }} is falling behind.'

      - alert: A2AInboxDeadLetters
        expr: max by (job, subscriber) (a2a_inbox_dead_letters) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.subscriber }} has given up on {{ $value }} events. Fix the cause, and replay them.'

      - alert: A2AInboxPushesRejected
        expr: >-
          sum by (job, agent) (rate(a2a_inbox_pushes_total{verdict="rejected", agent!=""}[5m]))
          / sum by (job, agent) (rate(a2a_inbox_pushes_total[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over a tenth of {{ $labels.agent }}'s pushes are rejected. GET /v1/notifications has the reasons."

      - alert: A2AInboxPushesStopped
        expr: >-
          max by (job, agent) (delta(a2a_inbox_endings{source="poll"}[1h])) > 5
          and max by (job, agent) (delta(a2a_inbox_endings{source="push"}[1h])) == 0
          and max by (job, agent) (delta(a2a_inbox_endings{source="push"}[1d])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.agent }} has stopped pushing, and only polls find its endings. Run: a2a-inbox check {{ $labels.agent }}'

      - alert: A2AInboxTasksBlocked
        expr: max by (job) (a2a_inbox_blocked_tasks) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Some open tasks cannot be fetched. Run: a2a-inbox tasks --blocked'

      - alert: A2AInboxQueueStuck
        expr: >-
          max by (job, agent) (a2a_inbox_queued_requests) > 0
          unless sum by (job, agent) (rate(a2a_inbox_sends_total{status="answered"}[30m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'No queued message is reaching {{ $labels.agent }}. Run: a2a-inbox queue list {{ $labels.agent }}'

      - alert: A2AInboxQueueHeld
        expr: max by (job) (a2a_inbox_queue_held) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'Queued sends are held. Run: a2a-inbox queue release'

      - alert: A2AInboxUnknownRequests
        expr: max by (job, agent) (a2a_inbox_unknown_requests) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} messages may or may not have reached {{ $labels.agent }}. Resend or erase them.'
