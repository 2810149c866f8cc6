openapi: 3.0.3
info:
  title: storvigil
  version: v1
  description: >-
    The agent's read-only API, on TCP and on its unix socket. Every path takes HEAD too, and the health paths take
    OPTIONS. Later versions may add fields, checks and reasons.
  license: {name: Apache-2.0}
servers:
  - url: http://127.0.0.1:19926

paths:
  /livez:
    get:
      operationId: agentLive
      summary: Whether the agent itself works, whatever its targets do
      parameters: [$ref: "#/components/parameters/Verbose"]
      responses: &health
        "200": {$ref: "#/components/responses/Pass"}
        "503": {$ref: "#/components/responses/Fail"}
  /readyz:
    get:
      operationId: nodeReady
      summary: Whether the first pass is over and every target is ready
      parameters: [$ref: "#/components/parameters/Verbose", $ref: "#/components/parameters/Exclude"]
      responses: *health
  /healthz:
    get:
      operationId: nodeHealthy
      summary: Whether the first pass is over, no check is critical and no daemon check is unknown
      parameters: [$ref: "#/components/parameters/Verbose", $ref: "#/components/parameters/Exclude"]
      responses: *health
  /livez/{target}:
    get:
      operationId: targetLive
      summary: Fails if a restart would help, unless the target is in maintenance
      parameters: [$ref: "#/components/parameters/Target"]
      responses: &targetHealth
        "200": {$ref: "#/components/responses/Pass"}
        "404": {$ref: "#/components/responses/Refused"}
        "503": {$ref: "#/components/responses/Fail"}
  /readyz/{target}:
    get:
      operationId: targetReady
      summary: Whether the target does its job
      parameters: [$ref: "#/components/parameters/Target"]
      responses: *targetHealth
  /healthz/{target}:
    get:
      operationId: targetHealthy
      summary: As /healthz, for one target
      parameters: [$ref: "#/components/parameters/Target"]
      responses: *targetHealth
  /metrics:
    get:
      operationId: metrics
      summary: Verdicts and measurements
      responses:
        "200": {$ref: "#/components/responses/Metrics"}
  /metrics/ceph:
    get:
      operationId: cephCounters
      summary: The Ceph daemons' own counters; 404 while ceph.counters is off, and 503 while they are stale
      responses:
        "200": {$ref: "#/components/responses/Metrics"}
        "404": {$ref: "#/components/responses/Refused"}
        "503": {$ref: "#/components/responses/Fail"}
  /v1/status:
    get:
      operationId: status
      summary: The node, its conditions and its targets
      parameters:
        - {name: If-None-Match, in: header, schema: {type: string}}
        - name: wait
          in: query
          description: While If-None-Match matches, hold the reply for this long; at most 5m
          schema: {type: string, example: 30s}
      responses:
        "200":
          description: The status
          headers: &tagged
            ETag: {description: "Weak: times, messages and measurements change under one tag", schema: {type: string}}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Status"}
        "304": {description: Nothing has changed, headers: *tagged}
        "400": {$ref: "#/components/responses/Refused"}
        "429":
          description: This client has too many requests waiting
          headers:
            Retry-After: {schema: {type: integer}}
          content: &text
            text/plain:
              schema: {type: string}
  /v1/events:
    get:
      operationId: events
      summary: The latest 256 transitions, oldest first
      parameters:
        - name: since
          in: query
          description: Only those after this sequence number
          schema: {$ref: "#/components/schemas/Count"}
      responses:
        "200":
          description: The events
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Events"}
        "400": {$ref: "#/components/responses/Refused"}
  /v1/endpoints/{family}:
    get:
      operationId: endpoints
      summary: The last good list of etcd's members or of the mons
      parameters:
        - {name: family, in: path, required: true, schema: {type: string, enum: [etcd, ceph]}}
        - name: format
          in: query
          schema: {type: string, default: json, enum: [json, list, storage-config, apiserver-arguments, rook, ceph.conf]}
        - name: local
          in: query
          description: For etcd, add the address at which this node reaches its own member
          allowEmptyValue: true
          schema: {type: boolean}
        - {name: target, in: query, description: "Whose cluster, on a node with several", schema: {type: string}}
      responses:
        "200":
          description: The list; empty and stale before there is one
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Endpoints"
                  - type: object
                    required: [storageConfig]
                    properties:
                      storageConfig:
                        type: object
                        properties:
                          urls: {$ref: "#/components/schemas/Strings"}
                  - type: object
                    required: [apiServerArguments]
                    properties:
                      apiServerArguments:
                        type: object
                        properties:
                          etcd-servers: {$ref: "#/components/schemas/Strings"}
            text/plain:
              schema: {type: string}
        "400": {$ref: "#/components/responses/Refused"}
        "404": {$ref: "#/components/responses/Refused"}
  /:
    get:
      operationId: page
      summary: A status page for people
      responses:
        "200":
          description: The page
          content:
            text/html:
              schema: {type: string}

components:
  parameters:
    Target:
      name: target
      in: path
      required: true
      description: A target's name; etcd alone is the only etcd target, else the only running one, else the only one not Dormant
      schema: {type: string, example: osd.3}
    Verbose:
      name: verbose
      in: query
      description: List what was looked at, even if all of it passed
      allowEmptyValue: true
      schema: {type: boolean}
    Exclude:
      name: exclude
      in: query
      description: TARGET or TARGET/CHECK to leave out
      schema: {$ref: "#/components/schemas/Strings"}

  responses:
    Pass: {description: Passes, content: *text}
    Fail: {description: Fails; the body gives the reason, content: *text}
    Refused: {description: One line that says why, content: *text}
    Metrics: {description: Prometheus's text format 0.0.4; gzip on request, content: *text}

  schemas:
    Strings: {type: array, items: {type: string}}
    Count: {type: integer, format: int64, minimum: 0}
    Time: {type: string, format: date-time, pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$'}
    Level: {type: string, enum: [ok, warning, critical, unknown]}
    Reason: {type: string, pattern: "^[A-Za-z][A-Za-z0-9]*$"}
    ApiVersion: {type: string, enum: [storvigil/v1]}

    Status:
      type: object
      required: [apiVersion, node, agentVersion, observedAt, generation, firstPassOver, reload, conditions, targets]
      properties:
        apiVersion: {$ref: "#/components/schemas/ApiVersion"}
        node: {type: string}
        agentVersion: {type: string}
        observedAt: {$ref: "#/components/schemas/Time"}
        generation: {type: integer, format: int64, description: Grows with every change that a poller waits for}
        firstPassOver: {type: boolean}
        discoveryProblem: {type: string, description: Present if targets may have been missed}
        stateProblem: {type: string, description: Present if the state cannot be saved}
        reload:
          type: object
          required: [attempts]
          properties:
            attempts: {$ref: "#/components/schemas/Count"}
            error: {type: string, description: Why the last one was refused}
        maintenance: {$ref: "#/components/schemas/Maintenance"}
        conditions: {$ref: "#/components/schemas/Conditions"}
        targets: {type: array, items: {$ref: "#/components/schemas/Target"}}

    Conditions:
      type: array
      items:
        type: object
        description: As Kubernetes' metav1.Condition
        required: [type, status, reason, message, lastTransitionTime]
        properties:
          type: {type: string}
          status: {type: string, enum: ["True", "False", Unknown]}
          reason: {$ref: "#/components/schemas/Reason"}
          message: {type: string}
          lastTransitionTime: {$ref: "#/components/schemas/Time"}

    Maintenance:
      type: object
      description: Present while it is on
      properties:
        reason: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        until: {$ref: "#/components/schemas/Time"}

    Target:
      type: object
      required: [name, kind, live, ready, conditions, checks]
      properties:
        name: {type: string}
        kind: {type: string, enum: [mon, mgr, osd, mds, rgw, rbd-mirror, cephfs-mirror, etcd, dir]}
        live: {type: boolean, description: False if a restart would help; maintenance does not change it}
        ready: {type: boolean}
        version: {type: string}
        versionLabel: {type: string, description: Ceph's version in Rook's form}
        clusterId: {type: string}
        pid: {type: integer}
        pidStartTicks: {$ref: "#/components/schemas/Count"}
        layout: {type: string, description: How it was installed}
        fsid: {type: string}
        cluster: {type: string, description: Ceph's cluster name}
        dataDir: {type: string}
        socket: {type: string}
        cgroup: {type: string}
        url: {type: string}
        grpcUrl: {type: string}
        metricsUrl: {type: string}
        conditions: {$ref: "#/components/schemas/Conditions"}
        maintenance: {$ref: "#/components/schemas/Maintenance"}
        measurements: {$ref: "#/components/schemas/Measurements"}
        membership:
          type: object
          required: [stale, problems, members]
          properties:
            listedAt: {$ref: "#/components/schemas/Time"}
            stale: {type: boolean}
            problems: {$ref: "#/components/schemas/Strings"}
            members: {$ref: "#/components/schemas/Members"}
        checks:
          type: object
          description: By name; a check that does not apply is left out
          required: [daemon]
          additionalProperties: {$ref: "#/components/schemas/Check"}

    Check:
      type: object
      required: [level, reason, message, since]
      properties:
        level: {$ref: "#/components/schemas/Level"}
        reason: {$ref: "#/components/schemas/Reason"}
        message: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        ignored: {type: boolean, description: Node verdicts leave it out}
        measurements: {$ref: "#/components/schemas/Measurements"}

    Measurements:
      type: object
      description: By the metric's name without its prefix; one with a label is keyed by the label's value in turn
      additionalProperties:
        oneOf:
          - type: number
          - {type: object, additionalProperties: {type: number}}

    Members:
      type: array
      items:
        type: object
        required: [name, urls, self, voter, leader]
        properties:
          name: {type: string, description: Empty until an etcd member has started}
          id: {type: string}
          urls: {$ref: "#/components/schemas/Strings"}
          self: {type: boolean}
          voter: {type: boolean}
          leader: {type: boolean}
          healthy: {type: boolean, description: Absent if it is not known}
          unhealthySince: {$ref: "#/components/schemas/Time"}
          version: {type: string}

    Endpoints:
      type: object
      required: [urls, stale, members, problems]
      properties:
        urls: {$ref: "#/components/schemas/Strings"}
        stale: {type: boolean}
        listedAt: {$ref: "#/components/schemas/Time"}
        ageSeconds: {$ref: "#/components/schemas/Count"}
        target: {type: string, description: Whose list it is}
        clusterId: {type: string}
        members: {$ref: "#/components/schemas/Members"}
        outOfQuorum: {$ref: "#/components/schemas/Strings"}
        problems: {$ref: "#/components/schemas/Strings"}

    Events:
      type: object
      required: [apiVersion, node, latest, missed, events]
      properties:
        apiVersion: {$ref: "#/components/schemas/ApiVersion"}
        node: {type: string}
        latest: {type: integer, format: int64, description: The next request's since; 0 before the first event}
        missed: {type: boolean, description: "Events after since are gone, or the agent has restarted"}
        events:
          type: array
          items:
            type: object
            required: [sequence, time, type, level, reason, message]
            properties:
              sequence: {$ref: "#/components/schemas/Count"}
              time: {$ref: "#/components/schemas/Time"}
              type: {type: string, enum: [verdict, condition, endpoints, maintenance, target, reload]}
              target: {type: string, description: Absent for the node}
              check: {type: string, description: A check's name or a condition's type}
              level: {$ref: "#/components/schemas/Level"}
              reason: {$ref: "#/components/schemas/Reason"}
              previousReason: {$ref: "#/components/schemas/Reason"}
              message: {type: string}
