# All five templates. Try `krkn-plugins plan examples/game-day.yaml -o mermaid`.
apiVersion: chaos.chaosplane.io/v1alpha1
kind: ChaosWorkflow
metadata:
  name: game-day
  namespace: shop
spec:
  parameters:                             # ${name} in any value; `--set app=checkout` beats these
    - {name: app, default: cart}
    - {name: floor, default: "2"}
  timeout: 1h
  errorHandling:
    strategy: rollback                    # or abort, continue, retry
  templates:
    - name: opening
      type: parallel                      # ends when both members have
      parallel: {templates: [kill-one, settle]}
    - name: kill-one
      type: experiment
      timeout: 5m
      experimentRef: {name: app-kill}
    - name: settle
      type: delay
      delay: {duration: 2s}
    - name: survived
      type: condition                     # it names kill-one, so that step's failure leads to ifFalse
      dependencies: [opening]
      condition:
        expression: templates.kill-one.phase == 'Completed'
        ifTrue: approve
        ifFalse: look-around
    - name: approve
      type: suspend                       # krkn-plugins resume game-day -n shop
      suspend: {timeout: 20m, onTimeout: abort}
    - name: restart
      type: experiment
      dependencies: [approve]
      experiment:
        kind: Rollout
        scenario:
          matchers: {deploymentName: "${app}"}
    - name: look-around
      type: experiment
      experiment: {kind: DevDemo, scenario: {}}
    - name: wind-down
      type: delay                         # runs once, after whichever branch was taken
      dependencies: [restart, look-around]
      delay: {duration: 1s}
---
kind: Killing
metadata:
  name: app-kill
scenario:
  when: once
  matchers: {deploymentName: "${app}"}
  minAvailable: ${floor}
