-- Covers the query of `MeasurementRepository.list_scan_values`, so that `status` reads no table page and parses no JSON.
CREATE INDEX video_scan_values ON videos (
    duration, min(scan ->> 'width', scan ->> 'height'), scan ->> 'loudness', scan ->> 'motion', id
) WHERE derived_from IS NULL;
