package rediskv

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/agentstorage/agentstorage/kv/internal/wake"
)

// subscriptionLinger is how long a subscription outlives its last watcher, so
// that a follower does not subscribe again for each entry.
const subscriptionLinger = 5 * time.Second

// A subscriber has one pub/sub connection to each node that has watched logs.
// It ignores errors, since watchers also poll, and it reconnects periodically.
type subscriber struct {
	backend *Backend
	hub     wake.Hub

	mu             sync.Mutex
	watchTimeByLog map[string]time.Time
	logAdded       chan struct{} // nil unless the goroutine is running
	cancel         context.CancelFunc
}

// Watch implements [kv.Atomic].
func (b *Backend) Watch(log string) (changed <-chan struct{}, stop func()) {
	s := &b.subscriber
	changed, stop = s.hub.Watch(log)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logAdded == nil {
		ctx, cancel := context.WithCancel(context.Background())
		s.watchTimeByLog, s.logAdded, s.cancel = map[string]time.Time{}, make(chan struct{}, 1), cancel
		go s.run(ctx, s.logAdded)
	}
	if _, isKnown := s.watchTimeByLog[log]; !isKnown {
		select {
		case s.logAdded <- struct{}{}:
		default:
		}
	}
	s.watchTimeByLog[log] = time.Now()
	return changed, stop
}

func (s *subscriber) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopLocked()
}

func (s *subscriber) stopLocked() {
	if s.logAdded != nil {
		s.cancel()
		s.logAdded, s.watchTimeByLog = nil, nil
	}
}

// listActiveLogs returns the logs to subscribe to. If there are none, it
// cancels ctx.
func (s *subscriber) listActiveLogs(ctx context.Context) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return nil
	}
	now := time.Now()
	for _, log := range s.hub.ListWatched() {
		s.watchTimeByLog[log] = now
	}
	maps.DeleteFunc(s.watchTimeByLog, func(_ string, watchTime time.Time) bool { return now.Sub(watchTime) > subscriptionLinger })
	if len(s.watchTimeByLog) == 0 {
		s.stopLocked()
	}
	return slices.Collect(maps.Keys(s.watchTimeByLog))
}

// A subscription is the connection to one node.
type subscription struct {
	pubSub   *redis.PubSub
	channels map[string]bool
	isBroken atomic.Bool
}

func (s *subscriber) run(ctx context.Context, logAdded <-chan struct{}) {
	subscriptions := map[*redis.Client]*subscription{} // by the result of findNode
	defer func() {
		for _, sub := range subscriptions {
			_ = sub.pubSub.Close()
		}
	}()
	ticker := time.NewTicker(subscriptionLinger)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-logAdded:
		case <-ticker.C:
		}
		s.updateSubscriptions(ctx, subscriptions)
	}
}

func (s *subscriber) updateSubscriptions(ctx context.Context, subscriptions map[*redis.Client]*subscription) {
	logs := s.listActiveLogs(ctx)
	k, err := s.backend.getKeyspace(ctx)
	if err != nil {
		return
	}
	channelsByNode := map[*redis.Client]map[string]bool{}
	for _, log := range logs {
		node, err := s.backend.findNode(ctx, k.getHashTag(log)+log)
		if err != nil {
			return
		}
		if channelsByNode[node] == nil {
			channelsByNode[node] = map[string]bool{}
		}
		channelsByNode[node][k.getChannel(log)] = true
	}
	for node, sub := range subscriptions {
		if channelsByNode[node] == nil || sub.isBroken.Load() {
			_ = sub.pubSub.Close()
			delete(subscriptions, node)
		}
	}
	for node, channels := range channelsByNode {
		sub, isConnected := subscriptions[node]
		if !isConnected {
			sub = &subscription{pubSub: s.backend.getNodeClient(node).Subscribe(ctx)}
			subscriptions[node] = sub
		}
		sub.setChannels(ctx, k, channels)
		if !isConnected {
			go s.receiveMessages(ctx, k, sub)
		}
	}
}

// setChannels sends a command for each change, since one SSUBSCRIBE cannot span slots.
func (sub *subscription) setChannels(ctx context.Context, k keyspace, channels map[string]bool) {
	subscribe, unsubscribe := sub.pubSub.Subscribe, sub.pubSub.Unsubscribe
	if k.hasShardedPubSub {
		subscribe, unsubscribe = sub.pubSub.SSubscribe, sub.pubSub.SUnsubscribe
	}
	for channel := range channels {
		if !sub.channels[channel] && subscribe(ctx, channel) != nil {
			sub.isBroken.Store(true)
			return
		}
	}
	for channel := range sub.channels {
		if !channels[channel] {
			_ = unsubscribe(ctx, channel)
		}
	}
	sub.channels = channels
}

func (s *subscriber) receiveMessages(ctx context.Context, k keyspace, sub *subscription) {
	for {
		message, err := sub.pubSub.Receive(ctx)
		if err != nil && !redis.IsPermissionError(err) {
			sub.isBroken.Store(true)
			return
		}
		switch message := message.(type) {
		case *redis.Message:
			s.hub.Wake(k.parseChannel(message.Channel))
		case *redis.Subscription: // a write may have come just before it
			s.hub.Wake(k.parseChannel(message.Channel))
		}
	}
}
