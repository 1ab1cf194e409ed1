//! Customers and the devices that they use.

use anyhow::Result;

use super::macros::declare_repository;
use super::record_versions::{encode_version, read_version};
use crate::domain::ids::{CustomerId, DeviceId};
use crate::domain::records::{Customer, DeviceLink};
use crate::storage::prefetch_cache::define_lookup;
use crate::storage::sql::{Row, params};

define_lookup!(CUSTOMER_BY_ID, "*", "customer", "customer_id");
define_lookup!(LINKS_BY_DEVICE, "*", "device", "device_id");
define_lookup!(LINKS_BY_CUSTOMER, "*", "device", "customer_id");

declare_repository!(CustomerRepository, customers, CustomerRepositoryMut, customers_mut);

pub(in crate::storage) fn read_customer(row: &mut Row) -> Result<Customer> {
    Ok(Customer {
        customer_id: row.take()?,
        name: row.take()?,
        home_country: row.take()?,
        avg_txn_amount: row.take()?,
        currency: row.take()?,
        opened_at: row.take()?,
        contact_changed_at: row.take()?,
        attributes: row.take()?,
        version: row.take::<String>().and_then(|_search_text| read_version(row))?,
    })
}

pub(in crate::storage) fn read_device(row: &mut Row) -> Result<DeviceLink> {
    Ok(DeviceLink { device_id: row.take()?, customer_id: row.take()?, first_seen: row.take()? })
}

impl CustomerRepository<'_> {
    pub fn get_customer(&self, id: &CustomerId) -> Result<Option<Customer>> {
        self.db.look_up_first(&CUSTOMER_BY_ID, id.as_str(), read_customer)
    }

    pub fn list_device_users(&self, id: &DeviceId) -> Result<Vec<DeviceLink>> {
        self.db.look_up_all(&LINKS_BY_DEVICE, id.as_str(), read_device)
    }

    pub fn list_customer_devices(&self, id: &CustomerId) -> Result<Vec<DeviceLink>> {
        self.db.look_up_all(&LINKS_BY_CUSTOMER, id.as_str(), read_device)
    }

    pub(in crate::storage) fn get_device_link(
        &self,
        device: &DeviceId,
        customer: &CustomerId,
    ) -> Result<Option<DeviceLink>> {
        let sql = "SELECT * FROM device WHERE device_id = ?1 AND customer_id = ?2";
        self.db.query_first(sql, params![device, customer], read_device)
    }
}

impl CustomerRepositoryMut<'_> {
    /// Writes `customer`, replacing `previous` if given.
    pub(in crate::storage) fn save_customer(&self, previous: Option<&Customer>, customer: &Customer) -> Result<()> {
        let Customer {
            customer_id,
            name,
            home_country,
            avg_txn_amount,
            currency,
            opened_at,
            contact_changed_at,
            attributes,
            version,
        } = customer;
        if previous.is_some() {
            self.delete_customer(customer_id)?;
        }
        let attributes = attributes.as_json().unwrap_or("{}");
        let search_text = format!("{customer_id} {}", name.as_deref().unwrap_or("")).to_lowercase();
        let values = [
            &params![customer_id, name, home_country, avg_txn_amount, currency, opened_at, contact_changed_at][..],
            params![attributes, search_text],
            &encode_version(version, self.tx),
        ]
        .concat();
        self.tx.execute("INSERT INTO customer VALUES (?1,?2,?3,?4,?5,?6,?7,?8,?9,?10,?11,?12)", &values)?;
        if previous.is_none_or(|previous| previous.name != *name) {
            self.tx.search_mut().index_customer(customer_id, &search_text)?;
        }
        Ok(())
    }

    pub(in crate::storage) fn save_device_link(&self, link: &DeviceLink) -> Result<()> {
        let sql = "INSERT INTO device VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (device_id, customer_id) DO UPDATE SET first_seen = ?3, import_id = ?4";
        self.tx.execute(sql, params![link.device_id, link.customer_id, link.first_seen, self.tx.import_id.get()])
    }

    pub(in crate::storage) fn delete_device_link(&self, link: &DeviceLink) -> Result<()> {
        self.tx.execute(
            "DELETE FROM device WHERE device_id = ?1 AND customer_id = ?2",
            params![link.device_id, link.customer_id],
        )
    }

    pub(in crate::storage) fn delete_customer(&self, id: &CustomerId) -> Result<()> {
        self.tx.execute("DELETE FROM customer WHERE customer_id = ?1", params![id])
    }
}
