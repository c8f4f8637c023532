package kubeletconfig

import (
	"cmp"
	"slices"
	"strings"
)

const customProfile = "Custom"

var profileTypes = []string{"Old", "Intermediate", "Modern", customProfile}

// readTLSProfile expands a profile into kubelet's fields. As in OpenShift, the
// same fields under kubeletConfig win.
func (p *parser) readTLSProfile(v any) {
	// A profile that says nothing must not put Intermediate in the place of a stricter one.
	if written := valueOf(v); written == "" || written == `{}` || written == `{"type":""}` {
		return
	}
	at := location{path: "spec." + keyTLSProfile}
	before := len(p.problems)
	profile, from := p.chooseProfile(p.exactMap(v, at, "type", "old", "intermediate", "modern", "custom"), at)
	fields := object{
		"tlsCipherSuites":     p.profileCiphers(profile.ciphers, from.key("ciphers")),
		"tlsCurvePreferences": p.profileGroups(profile.groups, from.key("groups")),
	}
	if profile.minVersion != "" && p.report(from.key("minTLSVersion"), oneOf(tlsVersions...)(profile.minVersion)) {
		fields["tlsMinVersion"] = profile.minVersion
	}
	if p.problems[before:].HasErrors() {
		return
	}
	for _, l := range leaves(fields) {
		if own, found := p.layer.setting(l.path()); found {
			p.report(location{path: own.origin}, warn(CodeOverridden, "overrides what %s says", at.path).withHint("remove one of the two"))
			continue
		}
		p.set(l.keys, l.value, at.path)
	}
}

// chooseProfile also returns the place of the profile's content.
func (p *parser) chooseProfile(fields object, at location) (tlsProfile, location) {
	name := text(fields["type"])
	if name != "" && !slices.Contains(profileTypes, name) {
		p.report(at.key("type"), refuse(CodeInvalidValue, "%s is not a profile", describe(fields["type"])).withHint("%s", choices(name, profileTypes)))
		return tlsProfile{}, at
	}
	name = cmp.Or(name, "Intermediate")
	for _, other := range profileTypes {
		if key := strings.ToLower(other); other != name && fields[key] != nil {
			p.report(at.key(key), warn(CodeNoEffect, "is ignored, because the type is %s", name).withHint("set type: %s", other))
		}
	}
	if name != customProfile {
		return tlsProfiles[name], at
	}
	at = at.key("custom")
	if fields["custom"] == nil {
		p.report(at, refuse(CodeMissingField, "is missing, though the type is Custom").withHint("give ciphers and minTLSVersion inside it"))
		return tlsProfile{}, at
	}
	custom := p.exactMap(fields["custom"], at, "ciphers", "groups", "minTLSVersion")
	return tlsProfile{
		minVersion: text(custom["minTLSVersion"]),
		ciphers:    p.words(custom["ciphers"], at.key("ciphers")),
		groups:     p.words(custom["groups"], at.key("groups")),
	}, at
}

// exactMap reads a map whose schema the API server enforces, where a key in
// the wrong letter case would be dropped.
func (p *parser) exactMap(v any, at location, keys ...string) object {
	fields, ok := v.(object)
	if !ok {
		p.report(at, refuse(CodeNotAMap, "%s stands where a map belongs", describe(v)).withHint("its keys are %s", strings.Join(keys, ", ")))
	}
	for _, key := range sortedKeys(fields) {
		if !slices.Contains(keys, key) {
			p.report(at.key(key), refuse(CodeUnknownField, "unknown field").withHint("%s", choices(key, keys)))
		}
	}
	return fields
}

func (p *parser) words(v any, at location) []string {
	if v == nil {
		return nil
	}
	items, _ := p.readList(v, &shape{kind: listKind, element: &shape{kind: stringKind}}, at).([]any)
	return texts(items)
}

func texts(items []any) []string {
	var all []string
	for _, item := range items {
		all = append(all, text(item))
	}
	return all
}

func (p *parser) profileCiphers(names []string, at location) any {
	var ciphers []any
	for i, name := range names {
		iana, f := cipher(name)
		if slices.Contains(unimplementedCiphers, name) {
			p.report(at.index(i), warn(CodeNoEffect, "kubelet does not have %s, so it is left out", name))
		} else if p.report(at.index(i), f) {
			ciphers = append(ciphers, iana)
		}
	}
	if ciphers != nil {
		return ciphers
	}
	if len(names) > 0 && !p.problems.HasErrors() {
		p.report(at, refuse(CodeInvalidValue, "kubelet has none of these ciphers"))
	}
	return nil
}

func (p *parser) profileGroups(names []string, at location) any {
	var groups []any
	for i, name := range names {
		if p.report(at.index(i), oneOf(sortedKeys(tlsGroups)...)(name)) {
			groups = append(groups, number(tlsGroups[name]))
		}
	}
	if groups == nil {
		return nil
	}
	return groups
}
