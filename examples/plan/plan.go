package main

import (
	"context"
	"errors"
)

// flakyTask fails on its first two attempts.
const flakyTask = "test-search"

var (
	services = []string{"auth", "users", "billing", "search", "mail", "uploads", "reports", "admin"}
	stages   = []string{"design", "build", "test", "review", "deploy"}
)

// buildPlan returns a create operation for each stage of each service. A stage
// waits for the previous stage, and a build or deploy also for that of the
// previous service. Later stages have priority, so that started work is finished.
func buildPlan() (operations []object) {
	for serviceIndex, service := range services {
		for stageIndex, stage := range stages {
			var blockers []string
			if stageIndex > 0 {
				blockers = append(blockers, stages[stageIndex-1]+"-"+service)
			}
			if serviceIndex > 0 && (stage == "build" || stage == "deploy") {
				blockers = append(blockers, stage+"-"+services[serviceIndex-1])
			}
			operations = append(operations, object{
				"op": "create", "key": stage + "-" + service, "type": "task", "status": "ready",
				"title": stage + " the " + service + " service", "priority": stageIndex, "blockedBy": blockers,
			})
		}
	}
	return operations
}

func (t *team) createPlan(ctx context.Context) error {
	planner, err := t.startAgent(ctx, "planner")
	if err != nil {
		return err
	}
	defer planner.Close()
	result, err := planner.callTool(ctx, "store_batch", object{"operations": buildPlan(), "brief": true})
	if err != nil {
		return err
	}
	t.log.Printf("planner created %d tasks", result.Count)
	return nil
}

// runKilledWorker claims a task under a short lease, and never finishes it.
func (t *team) runKilledWorker(ctx context.Context, name string) error {
	worker, err := t.startAgent(ctx, name)
	if err != nil {
		return err
	}
	defer worker.Close()
	claim, err := worker.callTool(ctx, "store_claim", object{"status": "ready", "update": object{"status": "running"}, "lease": "1s"})
	if err != nil {
		return err
	}
	if !claim.Claimed {
		return errors.New("the plan has no ready task")
	}
	t.log.Printf("%s started %s and was killed", name, claim.Item.Key)
	return worker.server.Process.Kill()
}

// runWorker claims tasks until none is ready or running. It knows nothing of the
// plan's order, or of leases: the store and its MCP server handle both.
func (t *team) runWorker(ctx context.Context, name string) error {
	worker, err := t.startAgent(ctx, name)
	if err != nil {
		return err
	}
	defer worker.Close()
	for {
		claim, err := worker.callTool(ctx, "store_claim", object{"status": "ready", "update": object{"status": "running"}, "wait": "1s"})
		switch {
		case err != nil:
			return err
		case claim.Claimed:
			err = worker.performTask(ctx, name, claim)
		case claim.Blocked+claim.Delayed == 0:
			// A running task may still return to the queue.
			open, err := worker.callTool(ctx, "store_list", object{"statuses": []string{"ready", "running"}, "brief": true, "limit": 1})
			if err != nil || open.Total == 0 {
				return err
			}
		}
		if err != nil {
			return err
		}
	}
}

func (a *agent) performTask(ctx context.Context, name string, claim toolResult) error {
	task := claim.Item
	a.team.log.Printf("%s started %s", name, task.Key)
	update, outcome := object{"id": task.Key, "status": "done"}, "finished"
	if task.Key == flakyTask && task.Attempts <= 2 {
		update, outcome = object{"id": task.Key, "retry": "the test database timed out"}, "failed"
	}
	a.team.log.Printf("%s %s %s", name, outcome, task.Key)
	_, err := a.callTool(ctx, "store_update", update)
	return err
}

func (t *team) printReport(ctx context.Context) error {
	planner, err := t.startAgent(ctx, "planner")
	if err != nil {
		return err
	}
	defer planner.Close()
	flaky, err := planner.callTool(ctx, "store_get", object{"id": flakyTask, "history": true})
	if err != nil {
		return err
	}
	t.log.Printf("\nHistory of %s:", flakyTask)
	for _, event := range flaky.History {
		t.log.Printf("  %s  %-8s  %7s -> %-7s  %s", event.At.Format("15:04:05.000"), event.By, event.From, event.To, event.Note)
	}
	counts, err := planner.callTool(ctx, "store_list", object{"countOnly": true})
	if err != nil {
		return err
	}
	t.log.Printf("\n%d of %d tasks are done. The agents read %d bytes of tool results.", counts.ByStatus["done"], counts.Total, t.resultSize.Load())
	return nil
}
