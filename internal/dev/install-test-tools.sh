#!/bin/sh
# Installs the programs that the tests run, with apt-get. "make prepare" runs it
# as root. The lab installs its own programs.
#
# Usage: install-test-tools.sh DIRECTORY, where DIRECTORY is on the PATH and takes promtool.
set -eu
tools=$1
export DEBIAN_FRONTEND=noninteractive

has() { command -v "$1" >/dev/null; }

packages=
has "${CC:-cc}" || packages="$packages gcc libc6-dev" # for the race detector
has git || packages="$packages git"
has rpmbuild || packages="$packages rpm"
has rpmlint || packages="$packages rpmlint"
if [ -z "$packages" ] && has promtool; then
	exit 0
fi
if ! has apt-get; then
	echo "There is no apt-get. The tests need what Debian calls:$packages$(has promtool || echo ' promtool')" >&2
	exit 1
fi

# One unreachable third-party source fails the update, and need not fail the installation.
apt-get update -qq || true

if [ -n "$packages" ]; then
	echo "installing on this machine, with apt-get:$packages"
	# shellcheck disable=SC2086 # Each package is an argument.
	apt-get install -qq --yes --no-install-recommends $packages >/dev/null
fi

# Older distributions have promtool only in the package prometheus, and installing that would start a server.
if ! has promtool; then
	echo "unpacking promtool into $tools"
	unpacked=$(mktemp -d)
	trap 'rm -rf "$unpacked"' EXIT
	chown _apt "$unpacked" # apt-get downloads as this user.
	cd "$unpacked"
	apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus
	dpkg --extract ./*.deb .
	install -D usr/bin/promtool "$tools/promtool"
fi
