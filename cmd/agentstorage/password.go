package main

import (
	"regexp"
	"strconv"
	"strings"
)

// passwordForms match what leads up to a password in a URL, and the password.
var passwordForms = []*regexp.Regexp{
	regexp.MustCompile(`(?s):/(/[^/:]*:)(.+)@`),
	regexp.MustCompile(`(?i)([?&]\w*password=)([^&]+)`),
}

// redactPasswords returns a message without the passwords of the URLs in args.
// A URL in the wrong place is repeated, quoted or cut short by whatever refuses it.
func redactPasswords(message string, args []string) string {
	for _, arg := range args {
		for _, form := range passwordForms {
			for _, m := range form.FindAllStringSubmatch(arg, -1) {
				message = hideAfter(message, m[1], m[2])
			}
		}
	}
	return message
}

// hideAfter hides as much of secret as follows each lead.
func hideAfter(message, lead, secret string) string {
	quoted := strconv.Quote(secret)
	quoted = quoted[1 : len(quoted)-1]
	parts := strings.Split(message, lead)
	for i, part := range parts[1:] {
		if n := max(commonPrefix(part, secret), commonPrefix(part, quoted)); n > 0 {
			parts[i+1] = "xxxxx" + part[n:]
		}
	}
	return strings.Join(parts, lead)
}

func commonPrefix(a, b string) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
