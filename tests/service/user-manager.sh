# Runs topnd.service under `systemd --user`, inside namespaces that hide the host's /run and cgroups.
set -euo pipefail
[ $$ = 1 ] || { echo "run this through the tests, which give it namespaces" >&2; exit 2; }
trap 'echo "failed at line $LINENO" >&2; cat manager.log >&2; systemctl --user status topnd >&2' ERR

mount -t tmpfs none /run
mount -t tmpfs none /sys/fs/cgroup
mkdir -p /run/systemd/system /run/user
for group in . init.scope app.slice app.slice/topnd.service; do
    mkdir -p "/sys/fs/cgroup/systemd/$group"
    touch "/sys/fs/cgroup/systemd/$group/cgroup.procs"
    mount --bind /dev/null "/sys/fs/cgroup/systemd/$group/cgroup.procs"
done
export XDG_RUNTIME_DIR=/run/user
mkdir -p .config/systemd/user
cp topnd.service .config/systemd/user/
printf '[Unit]\n' > .config/systemd/user/empty.target

# Waits until a command prints $1.
await() {
    local expected=$1 found
    shift
    for _ in $(seq 600); do
        found=$("$@" 2>&1) || true
        [ "$found" = "$expected" ] && return
        sleep 0.1
    done
    echo "$*: waited for '$expected', and still have '$found'" >&2
    return 1
}
property() { systemctl --user show topnd --value -p "$1"; }
configure() { echo "{\"store\": \"store\", \"sources\": [$1]}" > conf.json; }
query() { ./topnd query --store store | tr '\t\n' ' ;'; }

/lib/systemd/systemd --user --unit=empty.target --log-target=console > manager.log 2>&1 &
await active systemctl --user is-active empty.target

configure '"one"'
echo a > one
echo b > two
systemctl --user start topnd
# Type=notify: the store is open by the time that `start` returns.
./topnd status --store store | grep 'daemon  *running' > /dev/null
await '1 a;' query

configure '"one", "two"'
systemctl --user reload topnd
await '1 a;1 b;' query
configure 'not JSON'
if systemctl --user reload topnd 2> /dev/null; then false; fi
await active property ActiveState
configure '"one", "two"'

# Idle for longer than the watchdog allows.
sleep 6
[ "$(property NRestarts)" = 0 ]

kill -KILL "$(property MainPID)"
echo a >> one
await 1 property NRestarts
await '2 a;1 b;' query
await active property ActiveState

# A daemon that hangs is the watchdog's to replace.
kill -STOP "$(property MainPID)"
echo a >> one
await 2 property NRestarts
await '3 a;1 b;' query
await active property ActiveState

systemctl --user stop topnd
[ "$(property Result)" = success ]

# After a kill that no restart follows, a reader needs no write permission.
mkdir .config/systemd/user/topnd.service.d
printf '[Service]\nRestart=no\n' > .config/systemd/user/topnd.service.d/once.conf
systemctl --user daemon-reload
systemctl --user start topnd
kill -KILL "$(property MainPID)"
await failed property ActiveState
mount --bind -o ro store store
[ "$(query)" = '3 a;1 b;' ]
echo done
