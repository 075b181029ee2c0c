# muster apply -f examples/priorities.yaml --dry-run
kind: PrioritySettings
budget: 500
---
kind: Group
name: responders
basePriority: 500
users:
  - {name: rui, extraPriority: 10}
  - {name: sam}
---
# It rises while it waits, and goes ahead of the default group's new work at night.
kind: Group
name: inventory
basePriority: -50
users: [{name: cmdb}]
policies:
  - standard: {priorityLimit: 400, queuedIncrement: 10, queuedIncrementInterval: 1m}
  - dailySchedule:
      zone: Europe/Berlin
      changes:
        - {at: "6:30 PM", priorityChange: 100, priorityLimit: 80}
        - {at: "6:00", priorityChange: 0}
