package manifest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubectlyaml "sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

const clean = `apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata:
  name: tuned
  annotations:
    kubelet-agent.io/priority: "10"
spec:
  machineConfigPoolSelector:
    matchLabels:
      tier: gold
    matchExpressions:
      - key: zone
        operator: In
        values:
          - east
  logLevel: 4
  kubeletConfig:
    maxPods: 300
    serializeImagePulls: false
    systemReserved:
      cpu: "1"
      memory: 2Gi
    evictionHard:
      memory.available: 500Mi
    allowedUnsafeSysctls:
      - net.core.somaxconn
`

const cleanPool = `apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: infra
spec:
  maxUnavailable: 10%
  paused: true
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/infra: ""
`

const otherKind = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: other\ndata:\n  script: '{{ not ours }}'\n"

// parseFile reads one file's content.
func parseFile(file string, data []byte, o Options) Set {
	r := newReader(o)
	r.readStream(file, bytes.NewReader(data))
	return r.finish(file)
}

func parse(text string) Set { return parseFile("f.yaml", []byte(text), Options{}) }

// edit replaces pairs of strings in the clean config.
func edit(pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(clean, pairs[i]) {
			panic("the clean config has no " + pairs[i])
		}
	}
	return strings.NewReplacer(pairs...).Replace(clean)
}

// meaning is all of a config that decides what nodes get.
func meaning(configs ...resource.Config) string {
	var s strings.Builder
	for _, c := range configs {
		fmt.Fprintf(&s, "%s priority %d selects %s:", c.Source(), c.Priority, metav1.FormatLabelSelector(c.Selector))
		for _, setting := range c.Layer.Settings {
			fmt.Fprintf(&s, " %s=%s", setting.Path, setting.Value)
		}
	}
	return s.String()
}

const cleanMeaning = `KubeletConfig/tuned priority 10 selects tier=gold,zone in (east): allowedUnsafeSysctls=["net.core.somaxconn"]` +
	` evictionHard.memory.available=500Mi logLevel=4 maxPods=300 serializeImagePulls=false systemReserved.cpu=1 systemReserved.memory=2Gi`

func asText(findings resource.Findings) string {
	var s strings.Builder
	for _, f := range findings {
		fmt.Fprintln(&s, f)
	}
	return s.String()
}

func asJSON(text, indent string) string {
	data, err := kubectlyaml.YAMLToJSON([]byte(text))
	if err == nil {
		data, err = json.MarshalIndent(json.RawMessage(data), "", indent)
	}
	if err != nil {
		panic(err)
	}
	return string(data)
}

func asUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func asUTF32(text string) string {
	var data []byte
	for _, r := range text {
		data = binary.LittleEndian.AppendUint32(data, uint32(r))
	}
	return string(data)
}

func asItem(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n  ") + "\n"
}

func upTo(text, end string) string {
	before, _, _ := strings.Cut(text, end)
	return before
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// sameMeaning holds other ways to save or type the clean config.
var sameMeaning = map[string]string{
	"as it is":                 clean,
	"CRLF":                     crlf(clean),
	"CR alone":                 strings.ReplaceAll(clean, "\n", "\r"),
	"no last line feed":        strings.TrimSpace(clean),
	"byte order mark":          "\ufeff" + clean,
	"UTF-16 of PowerShell":     asUTF16("\ufeff# größer 🙂\r\n"+crlf(clean), binary.LittleEndian),
	"UTF-16, big-endian":       asUTF16("\ufeff"+clean, binary.BigEndian),
	"Latin-1 in a comment":     "# gr\xf6\xdfer\n" + clean,
	"an end marker":            clean + "...\n",
	"empty documents":          "# head\n---\n---\n\n--- # here\n" + clean + "---\n# tail\n",
	"between other kinds":      otherKind + "---\n" + clean + "---\n" + otherKind,
	"indented as a whole":      "  " + strings.ReplaceAll(clean, "\n", "\n  "),
	"tabs after colons":        strings.ReplaceAll(clean, ": ", ":\t"),
	"trailing spaces":          strings.ReplaceAll(clean, "\n", "  \n"),
	"a List":                   "apiVersion: v1\nkind: List\nitems:\n" + asItem(otherKind) + asItem(clean),
	"a typed List":             "apiVersion: machineconfiguration.openshift.io/v1\nkind: KubeletConfigList\nitems:\n" + asItem(clean),
	"a mark after a separator": otherKind + "---\n\ufeff" + clean,
	"JSON":                     asJSON(clean, "  "),
	"JSON with tabs":           crlf(asJSON(clean, "\t")),
	"JSON after JSON":          asJSON(otherKind, "") + asJSON(clean, ""),
	"JSON with separators":     asJSON(otherKind, " ") + "\n---\n" + asJSON(clean, " "),
	"JSON with surrogates":     strings.Replace(asJSON(clean, ""), `"annotations": {`, `"annotations": {"note": "\ud83d\ude42",`, 1),
	"flow style":               edit("\n      cpu: \"1\"\n      memory: 2Gi", " {cpu: '1', memory: 2Gi}"),
	"a number for a string":    edit(`cpu: "1"`, "cpu: 1"),
	"YAML 1.1's booleans":      edit("false", "no"),
	"other forms of number":    edit("300", "0x12C", "logLevel: 4", "logLevel: 4.0"),
	"anchors and merges": edit("      cpu: \"1\"\n      memory: 2Gi\n", "      <<: [{memory: *big}, {cpu: 7, memory: 1Gi}]\n      cpu: 1\n",
		"  annotations:\n", "  annotations:\n    note: &big 2Gi\n"),
	"another tool's template": edit("  annotations:\n", "  annotations:\n    argo/title: '{{ .app }} ${X}'\n"),
	"a stamped user name":     edit("  annotations:\n", "  annotations:\n    kubelet-agent.io/changed-by: Jane Doe (12345)\n"),
	"a dump": edit("  name: tuned\n", "  name: tuned\n  uid: abc\n  generation: 3\n  namespace: x\n"+
		"  creationTimestamp: 2030-01-02T03:04:05Z\n  managedFields:\n  - fieldsV1: {'f:spec': {'.': {}}}\n") +
		"status:\n  conditions:\n  - message: '${X} is an unfilled placeholder'\n",
}

func TestHoweverItIsSavedItMeansTheSame(t *testing.T) {
	for name, text := range sameMeaning {
		set := parse(text)
		if got := meaning(set.Configs...); got != cleanMeaning || len(set.Findings) > 0 {
			t.Errorf("%s: read as\n%s\n%s", name, got, asText(set.Findings))
		}
	}
}

// mistakes holds, for each, the start of a finding that it must produce.
var mistakes = map[string]struct{ text, want string }{
	"tab":              {edit("    maxPods", "\tmaxPods"), "f.yaml:18: the line is indented with a tab"},
	"odd indent":       {edit("    systemReserved", "   systemReserved"), "f.yaml:20: not valid YAML: did not find expected key; check the indentation"},
	"no space":         {edit("maxPods: 300", "maxPods:300"), "f.yaml:18: a space is missing after the colon"},
	"equals sign":      {edit("maxPods: 300", "maxPods=300"), "f.yaml:18: the line has = where a colon belongs"},
	"open quote":       {edit("memory: 2Gi", `memory: "2Gi`), "f.yaml:22: not valid YAML: found unexpected end of stream; a quote is left open"},
	"bare asterisk":    {edit("net.core.somaxconn", "*all"), "f.yaml:26: not valid YAML: unknown anchor 'all' referenced; quote"},
	"web page":         {edit("    maxPods", "\u00a0\u00a0\u00a0\u00a0maxPods"), "f.yaml:18: the line holds a non-breaking"},
	"smart quotes":     {edit("2Gi", "“2Gi”"), "f.yaml:22: spec.kubeletConfig.systemReserved.memory: “2Gi” has typographic quotes"},
	"callout":          {edit("300", "300 <1>"), "f.yaml:18: spec.kubeletConfig.maxPods: <1> is a callout mark"},
	"callout on a key": {edit("systemReserved:", "systemReserved: <2>"), "f.yaml:20: the line ends in a callout mark"},
	"JSON comment":     {strings.Replace(asJSON(clean, " "), "\n", "\n // why\n", 1), "f.yaml:2: the line is a comment of a kind"},
	"Latin-1":          {edit("net.core", "net.c\xf6re"), "f.yaml:26: spec.kubeletConfig.allowedUnsafeSysctls[0]: holds a byte that is not UTF-8"},
	"colours":          {edit("kind", "\x1b[36mkind"), "f.yaml:2: the line holds a terminal's escape codes"},
	"gzip":             {"\x1f\x8b\x08\x00", "f.yaml:1: the line is not text"},
	"fence":            {"```yaml\n" + clean + "```\n", "f.yaml:1: the line is a Markdown fence"},
	"here-document":    {"cat <<EOF | oc apply -f -\n" + clean + "EOF\n", "f.yaml:1: the line belongs to a shell command"},
	"merge conflict":   {edit("    maxPods: 300\n", "<<<<<<< HEAD\n    maxPods: 300\n=======\n"), "f.yaml:18: the line is the mark of a merge conflict"},
	"four dashes":      {otherKind + "----\n" + clean, "f.yaml:7: the line does not separate documents"},
	"JSON comma":       {"{\n\"kind\": \"KubeletConfig\"\n\"spec\": {}}", "f.yaml:3: not valid JSON"},
	"JSON cut short":   {"{\n\"kind\": \"KubeletConfig\",\n\"spec\": {", "f.yaml:3: the JSON ends too early"},

	"duplicate key":       {edit("    maxPods: 300\n", "    maxPods: 300\n    maxPods: 200\n"), "f.yaml:19: spec.kubeletConfig.maxPods: the key is given twice, here and on line 18"},
	"duplicate JSON key":  {strings.Replace(asJSON(clean, ""), `"maxPods": 300`, `"maxPods": 1, "maxPods": 300`, 1), "spec.kubeletConfig.maxPods: the key is given twice"},
	"merge after its key": {edit("      memory: 2Gi", "      <<: {cpu: 2}"), "f.yaml:22: spec.kubeletConfig.systemReserved.cpu: the key is given twice, here and on line 21"},
	"no separator":        {clean + clean, "f.yaml:27: apiVersion: the key is given twice, here and on line 1; if a second object begins here"},
	"hidden by another":   {clean + otherKind, "f.yaml:28: the key kind is given twice, here and on line 2; if a second object"},
	"same name":           {clean + "---\n" + clean, "f.yaml:31: warning: metadata.name: this object replaces the one of the same name at f.yaml:1"},
	"second document":     {crlf(otherKind + "---\n" + edit("2Gi", "2Gb")), "f.yaml:29: spec.kubeletConfig.systemReserved.memory: "},
	"dotted key":          {edit("500Mi", "lots"), "f.yaml:24: spec.kubeletConfig.evictionHard.memory.available: "},
	"field's case":        {edit("maxPods", "MaxPods"), "f.yaml:18: warning: spec.kubeletConfig.MaxPods: is read as maxPods"},
	"octal":               {edit("300", "0300"), "f.yaml:18: warning: spec.kubeletConfig.maxPods: 0300 is octal, and means 192"},

	"kind's case":     {edit("KubeletConfig", "Kubeletconfig"), `f.yaml:2: kind: "Kubeletconfig" is wrong; letter case matters`},
	"kind's typo":     {edit("KubeletConfig", "KubletConfig"), `f.yaml:2: kind: "KubletConfig" is wrong; did you mean "KubeletConfig"?`},
	"no kind":         {edit("kind: KubeletConfig\n", ""), "f.yaml:1: kind: is missing"},
	"wrong group":     {edit("kind: Kubelet", "kind: LiveKubelet"), `f.yaml:1: apiVersion: "machineconfiguration.openshift.io/v1" is wrong; did you mean "kubelet-agent.io/v1"?`},
	"spec's case":     {edit("  kubeletConfig", "  kubeletconfig"), `f.yaml:17: spec.kubeletconfig: unknown field; letter case matters here: write "kubeletConfig"`},
	"no name":         {edit("  name: tuned\n", ""), "f.yaml:3: metadata.name: is missing"},
	"bad name":        {edit("tuned", "Max_Pods"), `f.yaml:4: metadata.name: "Max_Pods" is not a valid name`},
	"no spec":         {upTo(clean, "spec:"), "f.yaml:1: spec: is missing"},
	"nothing set":     {upTo(clean, "  logLevel"), "f.yaml:7: warning: spec: sets nothing"},
	"field in spec":   {edit("  logLevel: 4", "  podPidsLimit: 4096"), "f.yaml:16: spec.podPidsLimit: unknown field; it belongs under spec.kubeletConfig"},
	"spec in labels":  {edit("      tier: gold\n", "      tier: gold\n      autoSizingReserved: true\n"), "f.yaml:11: spec.machineConfigPoolSelector.matchLabels.autoSizingReserved: is out of place; it belongs directly under spec"},
	"label too high":  {edit("      tier", "    tier"), "f.yaml:10: spec.machineConfigPoolSelector.tier: unknown field; a label belongs under matchLabels"},
	"boolean label":   {edit("gold", "yes"), `f.yaml:10: spec.machineConfigPoolSelector.matchLabels.tier: must be a string, and is a boolean; quote it: "yes"`},
	"null label":      {edit(" gold", ""), "f.yaml:10: spec.machineConfigPoolSelector.matchLabels.tier: the API server would drop"},
	"operator":        {edit("operator: In", "operator: exists"), `f.yaml:13: spec.machineConfigPoolSelector.matchExpressions[0].operator: "exists" is not an operator; letter case`},
	"needless values": {edit("operator: In", "operator: Exists"), "f.yaml:14: spec.machineConfigPoolSelector.matchExpressions[0].values: Exists takes no values"},
	"bare priority":   {edit(`"10"`, "10"), `f.yaml:6: metadata.annotations.kubelet-agent.io/priority: must be a string, and is a number; quote it: "10"`},
	"worded priority": {edit(`"10"`, "high"), `f.yaml:6: metadata.annotations.kubelet-agent.io/priority: "high" is not a whole number`},
	"our annotation":  {edit("priority", "prio"), "f.yaml:6: warning: metadata.annotations.kubelet-agent.io/prio: unknown annotation"},

	"bare braces":     {edit("300", "{{ .Values.pods }}"), "f.yaml:18: spec.kubeletConfig.maxPods: {{ .Values.pods }} is an unfilled placeholder"},
	"shell variable":  {edit("2Gi", "$MEMORY"), "f.yaml:22: spec.kubeletConfig.systemReserved.memory: $MEMORY is an unfilled placeholder"},
	"variable in key": {edit("tier:", "tier-${N}:"), "f.yaml:10: spec.machineConfigPoolSelector.matchLabels.tier-${N}: ${N} is an unfilled placeholder"},
	"angle brackets":  {edit("tuned", "<config name>"), "f.yaml:4: metadata.name: <config name> is an unfilled placeholder"},
	"foreign tag":     {edit("300", "!ENV PODS"), "f.yaml:18: spec.kubeletConfig.maxPods: !ENV PODS is an unfilled placeholder"},
	"patch":           {edit("      cpu:", "      $patch: replace\n      cpu:"), "f.yaml:21: spec.kubeletConfig.systemReserved.$patch: is a directive of a kustomize patch, and no field; check what kustomize builds"},
	"patch of a list": {edit("    maxPods", "    $setElementOrder/allowedUnsafeSysctls: []\n    maxPods"), "$setElementOrder/allowedUnsafeSysctls: is a directive of a kustomize patch"},
	"$patch as value": {edit("2Gi", "$patch"), "systemReserved.memory: $patch is an unfilled placeholder"},
	"directive":       {edit("  logLevel", "{% if debug %}\n  logLevel"), "f.yaml:16: the line is part of an unrendered template"},

	"empty":          {"# nothing\n", "f.yaml: nothing to check: expected a KubeletConfig, LiveKubeletConfig or MachineConfigPool, and found no document"},
	"other kinds":    {otherKind + "---\n" + otherKind + "---\nhello\n", "and found ConfigMap (2), plain text (1)"},
	"kubelet's file": {"apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 1\n", "put its fields under spec.kubeletConfig"},
	"in a ConfigMap": {otherKind + "  config: |\n    " + strings.ReplaceAll(clean, "\n", "\n    "), "f.yaml:7: warning: this KubeletConfig is inside a ConfigMap"},
	"in a Template":  {"kind: Template\nobjects:\n" + asItem(clean), "f.yaml:3: warning: this KubeletConfig is inside a Template, and was not checked; process"},

	"pool's budget":  {strings.Replace(cleanPool, "10%", `"2"`, 1), `f.yaml:6: spec.maxUnavailable: "2" is neither a count nor a percentage`},
	"pool's pause":   {strings.Replace(cleanPool, "true", `"true"`, 1), "f.yaml:7: spec.paused: must be a boolean, and is a string"},
	"pool's nodes":   {upTo(cleanPool, "  nodeSelector"), "f.yaml:5: warning: spec.nodeSelector: is missing or empty"},
	"part of a pool": {upTo(cleanPool, "spec"), "f.yaml:1: warning: spec: is missing, so this can only label"},
}

func TestAMistakeIsNamedOnItsLine(t *testing.T) {
	for name, mistake := range mistakes {
		if got := asText(parse(mistake.text).Findings); !strings.Contains(got, mistake.want) {
			t.Errorf("%s: got\n%swant\n%s", name, got, mistake.want)
		}
	}
}

func TestNoTypoOnAnyLineIsSilentlyMisread(t *testing.T) {
	commonMistakes := map[string]func(line string) string{
		"doubled":         func(line string) string { return line + line },
		"in upper case":   func(line string) string { return changeKey(line, strings.ToUpper) },
		"in lower case":   func(line string) string { return changeKey(line, strings.ToLower) },
		"without a colon": func(line string) string { return strings.Replace(line, ":", "", 1) },
		"without a space": func(line string) string { return strings.Replace(line, ": ", ":", 1) },
		"with a tab":      func(line string) string { return strings.Replace(line, "  ", "\t", 1) },
		"with a dash":     func(line string) string { return changeKey(line, func(key string) string { return "- " + key }) },
	}
	for n := 1; n <= 6; n++ {
		spaces := strings.Repeat(" ", n)
		commonMistakes[fmt.Sprint(n, " further in")] = func(line string) string { return spaces + line }
		commonMistakes[fmt.Sprint(n, " further out")] = func(line string) string { return strings.TrimPrefix(line, spaces) }
	}
	lines := slices.Collect(strings.Lines(clean))
	for name, mistake := range commonMistakes {
		for i, line := range lines {
			if strings.Contains(line, "tier") && strings.HasSuffix(name, "case") {
				continue // that is simply another label
			}
			set := parse(strings.Join(lines[:i], "") + mistake(line) + strings.Join(lines[i+1:], ""))
			sameList := name == "doubled" && strings.Contains(line, "- ") // a value twice in a list is no fault
			if got := meaning(set.Configs...); got != cleanMeaning && len(set.Findings) == 0 && !sameList {
				t.Errorf("line %d %s was read, in silence, as\n%s", i+1, name, got)
			}
		}
	}
}

func changeKey(line string, change func(string) string) string {
	key, _, found := strings.Cut(strings.TrimLeft(line, " -"), ":")
	if !found {
		return line
	}
	return strings.Replace(line, key, change(key), 1)
}

func TestEveryProblemIsReportedInOneRun(t *testing.T) {
	set := parse(edit("tuned", "first", "maxPods", "maxPod", "2Gi", "2Gb", "gold", "true") +
		"---\n\tbroken: yes\n---\n" + edit("300", "${PODS}"))
	var lines []int
	for _, f := range set.Findings {
		lines = append(lines, f.Line)
	}
	if want := []int{10, 18, 22, 28, 47}; !slices.Equal(lines, want) {
		t.Errorf("want one finding on each of the lines %v, and got\n%s", want, asText(set.Findings))
	}
}

func TestTheLastOfOneNameIsKept(t *testing.T) {
	set := parse(edit("300", "100") + "---\n" + clean)
	if meaning(set.Configs...) != cleanMeaning || len(set.Replaced) != 1 {
		t.Errorf("kept %s, and replaced %s", meaning(set.Configs...), meaning(set.Replaced...))
	}
}

func TestALiveObjectHasTheProblemsOfItsFile(t *testing.T) {
	text := edit("maxPods", "maxPod", "2Gi", "2Gb", `"10"`, "high")
	live, file := resource.ParseConfig([]byte(asJSON(text, "")), resource.Options{}), parse(text).Configs[0]
	asSet := func(problems kubeletconfig.Problems) map[kubeletconfig.Problem]bool {
		set := map[kubeletconfig.Problem]bool{}
		for _, p := range problems {
			set[p] = true
		}
		return set
	}
	if len(live.Problems) != 3 || !maps.Equal(asSet(live.Problems), asSet(file.Problems)) {
		t.Errorf("live:\n%sfile:\n%s", asText(live.Findings()), asText(file.Findings()))
	}
	if live.Valid() || live.Selector == nil {
		t.Error("an invalid config must keep a valid selector, so that its pools can be frozen")
	}
}

func TestABrokenSelectorNeverSelectsMore(t *testing.T) {
	for _, text := range []string{edit("gold", "true"), edit("gold", "${TIER}"), edit("operator: In", "operator: Is"), edit("matchLabels", "labels")} {
		if c := parse(text).Configs[0]; c.Selector != nil || c.Valid() {
			t.Errorf("read as %s:\n%s", meaning(c), text)
		}
	}
}

func TestOptionsChooseTheRules(t *testing.T) {
	gates := []byte(edit("    maxPods: 300\n", "    featureGates: {NodeSwap: true}\n"))
	if parseFile("f", gates, Options{}).Findings.HasErrors() || !parseFile("f", gates, Options{OpenShift: true}).Findings.HasErrors() {
		t.Error("feature gates must be refused on OpenShift, and only there")
	}
	loose := []byte(upTo(clean, "  machineConfigPoolSelector") + "  logLevel: 2\n")
	if len(parseFile("f", loose, Options{}).Findings) != 1 || len(parseFile("f", loose, Options{OneNode: true}).Findings) != 0 {
		t.Error("a missing selector must be warned of, unless the config is for one node")
	}
	newer := edit("maxPods", "fieldOfTomorrow", `priority: "10"`, `allow-unknown-fields: "true"`)
	if set := parse(newer); len(set.Findings) > 0 || !strings.Contains(meaning(set.Configs...), "fieldOfTomorrow=300") {
		t.Errorf("an unknown field was not admitted:\n%s", asText(set.Findings))
	}
}

func TestAPoolIsRead(t *testing.T) {
	set := parse(cleanPool)
	for _, p := range []resource.Pool{set.Pools[0], resource.ParsePool([]byte(asJSON(cleanPool, "")), resource.Options{})} {
		got := fmt.Sprintf("%s %t %s %s %v", p.Source(), p.Paused, p.MaxUnavailable, metav1.FormatLabelSelector(p.NodeSelector), p.Problems)
		if want := "MachineConfigPool/infra true 10% node-role.kubernetes.io/infra= []"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAFindingCannotDriveTheTerminal(t *testing.T) {
	got := asText(parse(edit("  logLevel", `  "\e[2J\nlogLevel"`)).Findings)
	if strings.ContainsRune(got, '\x1b') || strings.Count(got, "\n") != 1 {
		t.Errorf("got %q", got)
	}
}
