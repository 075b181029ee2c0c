# muster priority simulate examples/simulate.yaml
#
# The nightly inventory fills the budget. A responder's live query overtakes it at once, and an
# analyst's report gets its turn by ageing.
budget: 100
groups:
  - name: inventory
    basePriority: 20
    users: [{name: cmdb}]
  - name: analysts
    users: [{name: ana, extraPriority: 5}]
    policies:
      - standard: {priorityLimit: 50, queuedIncrement: 10, queuedIncrementInterval: 20s}
  - name: responders
    basePriority: 500
    users: [{name: rui}]
bunches:
  - {name: inventory, user: cmdb, arrives: 0s, runs: 400, runTime: 25s}
  - {name: report, user: ana, arrives: 4s, runs: 150, runTime: 8s}
  - {name: incident, user: rui, arrives: 10s, runs: 300, runTime: 1500ms, live: true}
