package systemd

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

const unitPathPrefix = managerPath + "/unit/"

// unitOfPath undoes the escaping of a unit's name in its object path. It returns
// "" for the path of anything else.
func unitOfPath(path []byte) string {
	escaped, isUnit := bytes.CutPrefix(path, []byte(unitPathPrefix))
	if !isUnit {
		return ""
	}
	name := make([]byte, 0, len(escaped))
	for i := 0; i < len(escaped); i++ {
		char := [1]byte{escaped[i]}
		if char[0] == '_' && i+2 < len(escaped) {
			if _, err := hex.Decode(char[:], escaped[i+1:i+3]); err == nil {
				i += 2
			}
		}
		name = append(name, char[0])
	}
	return string(name)
}

// readProperties stores each property of one of a unit's interfaces through its
// pointer in into. One that this version of systemd lacks is left as it is.
func (c *Client) readProperties(ctx context.Context, unit, iface string, into map[string]any) error {
	var all map[string]dbus.Variant
	path := dbus.ObjectPath(unitPathPrefix + sdbus.PathBusEscape(unit))
	err := c.call(ctx, path, "org.freedesktop.DBus.Properties.GetAll", iface).Store(&all)
	for name, pointer := range into {
		if value, present := all[name]; present {
			if bad := value.Store(pointer); bad != nil {
				err = errors.Join(err, fmt.Errorf("property %s: %w", name, bad))
			}
		}
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", unit, err)
	}
	return nil
}
