//! Which link and address a job takes, and what it says where verbs is there but does not work.

use rucx_tests::Link;

use crate::wires::{across_one_lane, across_one_lane_and_tcp, silence, with_fault};
use crate::{ANY, all_to_all, beside_tcp, one_way, over_verbs};

const SHORT_PACKETS_ONLY: &str = "ip link set port2 mtu 1500";

in_the_vm! {
    fn verbs_comes_before_tcp_and_after_shared_memory() {
        beside_tcp(all_to_all()).ranks(3).passes();
        let traffic = beside_tcp(all_to_all()).without_param("tls").run().quiet_traffic();
        traffic.used(Link::Shm, ANY).avoided(Link::Verbs, ANY);
    }

    fn a_job_script_for_ucx_keeps_its_meaning() {
        let job = over_verbs(all_to_all()).without_param("tls").without_param("devices");
        let variables = [
            ("UCX_TLS", "rc,self"),
            ("UCX_NET_DEVICES", "rxe1:1"),
            ("UCX_IB_GID_INDEX", "0"),
            ("UCX_IB_PKEY", "0xffff"),
            ("UCX_IB_SL", "1"),
            ("UCX_IB_TRAFFIC_CLASS", "106"),
        ];
        let job = variables.iter().fold(job, |job, (name, value)| job.env(name, value));
        let outcome = job.param("verbose", "1").run();
        outcome.traffic().used(Link::Verbs, ANY);
        outcome.assert_says(&["verbs rxe1:1 (fe80::"]);
    }

    fn a_gid_that_the_port_lacks_is_named() {
        let outcome = over_verbs(all_to_all()).param("verbs_gid_index", "200").run();
        assert!(outcome.failed(), "{outcome}");
        outcome.assert_says(&["rxe0:1 has no GID at verbs_gid_index=200"]);
    }

    fn a_lane_that_never_works_gives_way_to_tcp_with_one_warning() {
        for fault in [&silence(2), SHORT_PACKETS_ONLY] {
            let _repairs = with_fault(fault);
            let outcome = across_one_lane_and_tcp(all_to_all()).run();
            outcome.traffic().used(Link::Tcp, ANY).avoided(Link::Verbs, ANY);
            outcome.assert_says(&["cannot open lane verbs rxe0:1", "going on over TCP"]);
            assert_eq!(outcome.remarks().len(), 2, "{outcome}");
        }
    }

    fn a_path_that_drops_long_packets_is_found_before_the_first_message() {
        let _repairs = with_fault(SHORT_PACKETS_ONLY);
        let outcome = across_one_lane(one_way(1, 8)).param("peer_timeout", "2").run();
        assert!(outcome.failed(), "{outcome}");
        outcome.assert_says(&["lost rank", "on link verbs"]);
    }

    fn the_lack_of_an_ip_route_is_named() {
        let _repairs = with_fault(
            "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; }'
            nft add rule ip wall in ip daddr 10.77.0.0/24 meta l4proto tcp drop",
        );
        let outcome = across_one_lane(all_to_all()).param("peer_timeout", "2").run();
        assert!(outcome.failed(), "{outcome}");
        outcome.assert_says(&["verbs needs an IP route to the peer for its set-up"]);
    }
}
