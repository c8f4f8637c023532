package soak_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

const (
	// longestFault is how many later faults a lasting one may overlap.
	longestFault = 6
	// longestPause spreads the next fault over every phase of an apply.
	longestPause = 2500 * time.Millisecond
)

// step is one fault of a campaign. All that is random about it is in here, so a
// seed produces the same steps every time; only their timing against the product varies.
type step struct {
	kind    int // in kinds
	node    int // in workers
	variant int // chooses among the kind's variants
	lasts   int // for this many later steps, if the kind has an end
	pause   time.Duration
}

func (s step) String() string {
	if kinds[s.kind].where == cluster {
		return kinds[s.kind].name
	}
	return fmt.Sprintf("%s on %s", kinds[s.kind].name, workers[s.node].Name)
}

func pick[T any](s step, variants ...T) T { return variants[s.variant%len(variants)] }

// resource is something that one lasting fault at a time can take away.
type resource string

const (
	theAPI   resource = "API"
	nodeDisk resource = "disk"
	nodeUnit resource = "dependency"
)

func (s step) claim(r resource) string {
	if r == theAPI {
		return string(r)
	}
	return fmt.Sprint(r, s.node)
}

// weightedKinds repeats each kind's index as often as its weight says. It omits the kinds whose names match without.
func weightedKinds(t *testing.T, without string) []int {
	pattern, err := regexp.Compile(without)
	if err != nil {
		t.Fatal(err)
	}
	var weighted []int
	for i, k := range kinds {
		if without == "" || !pattern.MatchString(k.name) {
			weighted = append(weighted, slices.Repeat([]int{i}, k.weight)...)
		}
	}
	return weighted
}

// planRound draws count steps, none of which needs what an earlier one still holds.
func planRound(random *rand.Rand, weighted []int, count int) []step {
	var steps []step
	heldUntil := map[string]int{}
	for len(steps) < count {
		s := step{
			kind: weighted[random.IntN(len(weighted))], node: random.IntN(len(workers)), variant: random.IntN(1 << 20),
			lasts: random.IntN(longestFault), pause: time.Duration(random.Int64N(int64(longestPause))),
		}
		k := kinds[s.kind]
		held := func(r resource) bool { return heldUntil[s.claim(r)] > len(steps) }
		if slices.ContainsFunc(k.needs, held) ||
			k.where&rhcos != 0 && workers[s.node].Layout == lab.Kubeadm ||
			k.where&notAlwaysOn != 0 && s.node == alwaysOn {
			continue
		}
		if k.end != nil {
			heldUntil[s.claim(k.needs[0])] = len(steps) + s.lasts + 1
		}
		steps = append(steps, s)
	}
	return steps
}

func newRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func TestASeedDecidesOnePlanThatHasEveryKindOfFault(t *testing.T) {
	planFor := func(seed uint64) []step { return planRound(newRandom(seed), weightedKinds(t, ""), 300) }
	plan := planFor(7)
	if !reflect.DeepEqual(plan, planFor(7)) || reflect.DeepEqual(plan, planFor(8)) {
		t.Error("the seed does not decide the plan")
	}
	for i, k := range kinds {
		if !slices.ContainsFunc(plan, func(s step) bool { return s.kind == i }) {
			t.Errorf("it never has %s", k.name)
		}
	}
}
