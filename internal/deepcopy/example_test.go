package deepcopy_test

import (
	"fmt"

	"github.com/agentstorage/agentstorage/internal/deepcopy"
)

// The differential test of package codec checks copies of random types.
func ExampleCopier_CopySlice() {
	original := []map[string]any{{"tags": []any{"a"}}}
	copied := make([]map[string]any, len(original))
	deepcopy.For[map[string]any]().CopySlice(copied, original, len(`{"tags":["a"]}`))
	copied[0]["tags"].([]any)[0] = "changed"
	fmt.Println(original, copied)
	// Output: [map[tags:[a]]] [map[tags:[changed]]]
}
