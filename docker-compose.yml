# The service with PostgreSQL, and the sandbox. docs/containers.md has the commands for each.
name: gridburst

services:
  gridburst:
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: service
    # Grid Engine knows an admin host by its name and address, so the container has the host's.
    network_mode: host
    init: true
    restart: unless-stopped
    cap_drop: [ALL]
    cap_add: [SETUID, SETGID, AUDIT_WRITE, KILL, SYS_RESOURCE, DAC_OVERRIDE] # for sudo
    read_only: true
    tmpfs: [/run, /tmp]
    environment:
      GRIDBURST_SERVICE__DATABASE: postgresql://gridburst@127.0.0.1:8644/gridburst
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - /etc/gridburst:/etc/gridburst:ro
      - /var/lib/gridburst:/var/lib/gridburst
      - /var/lib/gridengine:/var/lib/gridengine:ro
      - /etc/passwd:/etc/passwd:ro
      - /etc/group:/etc/group:ro
      - /home:/home # the helper makes users' output folders
    depends_on:
      database:
        condition: service_healthy

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: gridburst
      # PostgreSQL refuses an empty one. To demand it here would stop the sandbox as well.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    ports: ["127.0.0.1:8644:5432"]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gridburst]
      interval: 5s
      retries: 12

  sandbox:
    profiles: [sandbox]
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: sandbox
    privileged: true # it makes namespaces, mounts and a bridge
    stdin_open: true
    tty: true
    ports: ["127.0.0.1:8642:8642"]

volumes:
  database:
