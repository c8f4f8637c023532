package reserve

import (
	"fmt"
	"time"
)

// Span shows a duration in its two largest units, rounded down.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	show := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		if d%large < small {
			return fmt.Sprintf("%d%s", d/large, largeName)
		}
		return fmt.Sprintf("%d%s%d%s", d/large, largeName, d%large/small, smallName)
	}
	switch {
	case d >= 2*day:
		return show(day, "d", time.Hour, "h")
	case d >= time.Hour:
		return show(time.Hour, "h", time.Minute, "m")
	case d >= time.Minute:
		return show(time.Minute, "m", time.Second, "s")
	}
	return fmt.Sprintf("%ds", d/time.Second)
}
