// Package sdk tests the conversation types of the OpenAI, Anthropic, Gemini and
// eino SDKs: that a log keeps them, and that package transcript reads them. It
// uses no network.
package sdk
